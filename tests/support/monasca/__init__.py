"""The real monasca-api and monasca-persister on InfluxDB, all on loopback.

They are installed into the cache on first use. Without `apt-get`, `influxd` 1.x must be on `PATH`.
The real keystonemiddleware checks every token against a stand-in for Keystone, and the queue is
librdkafka's mock broker.
"""

from tests.support.monasca.stack import RealMonasca, measurement, real_monasca

__all__ = ["RealMonasca", "measurement", "real_monasca"]
