"""The configuration files of InfluxDB, the API and the persister."""

from tests.support.monasca.keystone import PROJECT


def influxdb(folder, address, backup_address):
    return f"""
# Debian renames the setting that sends usage reports.
reporting-enabled = false
reporting-disabled = true
bind-address = "{backup_address}"
[meta]
dir = "{folder}/influxdb/meta"
[data]
dir = "{folder}/influxdb/data"
wal-dir = "{folder}/influxdb/wal"
query-log-enabled = false
[monitor]
store-enabled = false
[http]
bind-address = "{address}"
log-enabled = false
"""


def api(influxdb_address, broker, keystone, service_user):
    return f"""
[DEFAULT]
region = test
enable_logs_api = false
[messaging]
driver = monasca_api.common.messaging.kafka_publisher:KafkaPublisher
[kafka]
uri = {broker}
[database]
connection = sqlite://
[keystone_authtoken]
auth_type = password
auth_url = {keystone.url}/v3
www_authenticate_uri = {keystone.url}/v3
username = {service_user.name}
password = {service_user.password}
project_name = {PROJECT}
user_domain_id = default
project_domain_id = default
# Without a cache, the end of a token takes effect at once.
token_cache_time = -1
{_storage(influxdb_address)}
"""


def persister(influxdb_address, broker):
    return f"""
[kafka]
legacy_kafka_client_enabled = false
[kafka_metrics]
uri = {broker}
batch_size = 1
{_storage(influxdb_address)}
"""


def _storage(address):
    host, port = address.split(":")
    return f"[influxdb]\nip_address = {host}\nport = {port}\nuser = monasca\npassword = unchecked"
