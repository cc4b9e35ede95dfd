"""A Ray cluster of two nodes on loopback, with one GPU declared on each. It runs in vLLM's environment.

It keeps its files under RAY_TMPDIR, prints its address, and ends when its input closes.
"""

import os
import sys

from ray._private.node import Node
from ray.cluster_utils import Cluster

# Keeps Ray to 127.0.0.1, and from finding its address by way of a public DNS server's.
assert os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0"

# With the dashboard and statistics off, this process would still start, and query cloud metadata addresses.
assert Node.start_api_server
Node.start_api_server = lambda *_, **__: None

cluster = Cluster(enable_token_auth=False)
node = {"node_ip_address": "127.0.0.1", "num_gpus": 1}
try:
    cluster.add_node(**node, include_dashboard=False, no_monitor=True)
    cluster.add_node(**node)
    print(cluster.address, flush=True)
    sys.stdin.read()
finally:
    cluster.shutdown()
