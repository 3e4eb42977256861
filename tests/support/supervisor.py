"""The calls that the Supervisor's launcher and jobs make, and the files that its flags name."""

import json
import time
import uuid

import requests

from tests.support.loopback import dead_address


def free_port():
    with dead_address(listening=False) as address:
        return int(address.rpartition(":")[2])


def chronos_task(name="linpack", **more):
    body = {"framework": "chronos", "name": name, "job_duration": 400, "iterations": 4}
    return body | {"deadline": time.time() + 1800, "desv_deadline": 0.2} | _new_uuid() | more


def marathon_task(name="linpack", **more):
    body = {"framework": "marathon", "name": name, "job_duration": 400}
    return body | {"deadline": 480, "desv_deadline": 0.1} | _new_uuid() | more


def _new_uuid():
    return {"uuid": uuid.uuid4().hex}


def call(url, route, body):
    with requests.Session() as session:
        session.trust_env = False
        headers = {"Content-type": "application/json"}
        return session.post(f"{url}/{route}", json.dumps(body), headers=headers, timeout=30)


def credential_flags(folder, chronos=None, marathon=None, openstack=None):
    """Each is a server's URL; `openstack` is Keystone's and Monasca's."""
    login = {"user": "supervisor", "password": "open-sesame-4711"}
    files = {flag: {"url": url} | login for flag, url in (("-c", chronos), ("-m", marathon)) if url}
    if openstack:
        files["-o"] = {
            "keystone_url": openstack[0],
            "monocasca_client_url": openstack[1],
            "username": login["user"],
            "password": login["password"],
            "project_name": "batch",
        }
    flags = []
    for flag, content in files.items():
        (file := folder / f"credentials{flag}.json").write_text(json.dumps(content))
        flags += [flag, str(file)]
    return flags
