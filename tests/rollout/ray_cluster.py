"""A real Ray cluster on loopback: two nodes with a CPU and a library each. It lasts until standard input closes.

Usage: ray_cluster.py FOLDER, with `OFFLINE` in the environment. It prints its address.
"""

import os
import sys

OFFLINE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or Ray asks for the route to a public address, to learn its own
    "RAY_AUTH_MODE": "disabled",
}

if __name__ == "__main__":
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    # That process asks the clouds' metadata services where it runs, even with usage reporting and the dashboard off.
    assert Node.start_api_server
    Node.start_api_server = lambda *_, **__: None
    cluster = Cluster(enable_token_auth=False)
    for name in ("head", "other"):
        os.environ["WEBLICA_HOME"] = os.path.join(sys.argv[1], name)
        # On a machine whose devices look like TPUs, it would ask a metadata service about those too.
        cluster.add_node(
            num_cpus=1, resources={"TPU": 0}, node_ip_address="127.0.0.1", no_monitor=True, include_log_monitor=False
        )
    print(cluster.address, flush=True)
    sys.stdin.read()
    cluster.shutdown()
