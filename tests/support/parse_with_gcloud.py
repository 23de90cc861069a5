"""Gives each command, a JSON array on a line of standard input, to gcloud's parser, and runs none of them.

usage: parse_with_gcloud.py SDK_FOLDER
Prints "accepted", or "refused: why", for each.
"""
import io
import json
import socket
import sys

if [name for _, name in socket.if_nameindex()] != ["lo"]:
    sys.exit("gcloud looks for a metadata server: run this in a network namespace with only loopback")

sdk = sys.argv[1]
sys.path[:0] = [f"{sdk}/lib/third_party", f"{sdk}/lib"]

from googlecloudsdk import gcloud_main
from googlecloudsdk.core import log, properties

parser = gcloud_main.CreateCLI([])._CLI__parser
for line in sys.stdin:
    properties.VALUES.PushInvocationValues()
    complaint = io.StringIO()
    log.Reset(stderr=complaint)
    try:
        parsed = parser.parse_args(json.loads(line)[1:])
        print("refused: it names a group" if parsed._GetCommand().is_group else "accepted")
    except (Exception, SystemExit) as error:
        print("refused:", " ".join(complaint.getvalue().split())[:300] or repr(error))
    properties.VALUES.PopInvocationValues()
