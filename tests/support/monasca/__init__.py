"""The real monasca-api and monasca-persister on InfluxDB, all on loopback."""

from tests.support.monasca.stack import RealMonasca, measurement, real_monasca

__all__ = ["RealMonasca", "measurement", "real_monasca"]
