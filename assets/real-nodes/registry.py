"""usage: registry.py ADDRESS LAYOUT

A read-only image registry on port 5000. It serves the OCI image layout in the folder LAYOUT, whose images are named
NAME:TAG. It reads the index for each request, so an image can be added at any time.
"""

import json
import re
import shutil
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

DIGEST = "sha256:[0-9a-f]{64}"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    layout: Path

    def digest_of(self, name: str, reference: str) -> str | None:
        if re.fullmatch(DIGEST, reference):
            return reference
        for image in json.loads((self.layout / "index.json").read_text())["manifests"]:
            if image.get("annotations", {}).get("org.opencontainers.image.ref.name") == f"{name}:{reference}":
                return str(image["digest"])
        return None

    def do_GET(self) -> None:
        request = re.fullmatch(r"/v2/(.+)/(manifests|blobs)/([^/?]+)(\?.*)?", self.path)
        digest = request and self.digest_of(request[1], request[3])
        if not request or not digest or not (blob := self.layout / "blobs" / digest.replace(":", "/")).exists():
            self.send_error(404)
            return
        media_type = "application/octet-stream"
        if request[2] == "manifests":
            media_type = json.loads(blob.read_text()).get("mediaType", "application/vnd.oci.image.manifest.v1+json")
        self.send_response(200)
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Length", str(blob.stat().st_size))
        self.send_header("Docker-Content-Digest", digest)
        self.end_headers()
        if self.command == "GET":
            with blob.open("rb") as content:
                shutil.copyfileobj(content, self.wfile, 1 << 20)

    do_HEAD = do_GET


if __name__ == "__main__":
    Handler.layout = Path(sys.argv[2])
    ThreadingHTTPServer((sys.argv[1], 5000), Handler).serve_forever()
