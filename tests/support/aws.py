"""Both ends of SigV4, on botocore's signer. As a program, it signs with its variables' keys."""

import hashlib
import os
import re
import sys
import urllib.parse
from email.utils import parsedate_to_datetime

from botocore import auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials
from botocore.session import Session
from urllib3 import ProxyManager

SIGNED_CHUNKS = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD"
CHECKSUM = "x-amz-checksum-crc32:AAAAAA=="
DATA = bytes(range(256)) * 1200


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def frame(signer, request, previous, chunks, has_trailer):
    """A chunk-signed body."""
    def sign(kind, *hashes):
        lines = [f"AWS4-HMAC-SHA256-{kind}", request.context["timestamp"],
                 signer.credential_scope(request), previous, *hashes]
        return signer.signature("\n".join(lines), request)

    body = b""
    for chunk in [*chunks, b""]:
        previous = sign("PAYLOAD", sha256(b""), sha256(chunk))
        body += f"{len(chunk):x};chunk-signature={previous}\r\n".encode() + chunk
        body += b"\r\n" if chunk or not has_trailer else b""
    if has_trailer:
        signature = sign("TRAILER", sha256(f"{CHECKSUM}\n".encode()))
        body += f"{CHECKSUM}\r\nx-amz-trailer-signature:{signature}\r\n\r\n".encode()
    return body


def split(data):
    return [data[start:start + 65536] for start in range(0, len(data), 65536)]


class Checker:
    """Serves the requests that its keys have signed."""

    def __init__(self, credentials):
        self.credentials = credentials
        self.accepted = []

    def __call__(self, request):
        form = self.check(request)
        self.accepted += [form] if form else []
        is_echo = request.path.startswith("/echo")
        said = f"{request.path} {request.headers}".encode() if is_echo else b""
        request.answer(said, 200 if form else 403)

    def check(self, got):
        path, _, query = got.path.partition("?")
        fields = dict(urllib.parse.parse_qsl(query))
        is_presigned = "X-Amz-Signature" in fields
        stated = re.findall(r"(\w+)=([^, ]+)", got.headers.get("Authorization", ""))
        fields |= {f"X-Amz-{name}": value for name, value in stated}
        key, _, region, service, _ = fields["X-Amz-Credential"].split("/")
        names = fields["X-Amz-SignedHeaders"].split(";")
        query = re.sub("&X-Amz-Signature=[0-9a-f]+", "", query)
        request = AWSRequest(got.command, f"https://{got.headers['Host']}{path}?{query}",
                             {name: got.headers[name] for name in names}, got.body)
        request.context["timestamp"] = fields.get("X-Amz-Date", got.headers["X-Amz-Date"]) or (
            parsedate_to_datetime(got.headers["Date"]).strftime(auth.SIGV4_TIMESTAMP))
        for_s3 = auth.S3SigV4QueryAuth if is_presigned else auth.S3SigV4Auth
        signer = (for_s3 if service == "s3" else auth.SigV4Auth)(self.credentials, service, region)
        text = signer.string_to_sign(request, signer.canonical_request(request))
        signature = signer.signature(text, request)
        token = fields.get("X-Amz-Security-Token", request.headers["X-Amz-Security-Token"])
        if (key, token, signature) != (self.credentials.access_key, self.credentials.token,
                                       fields["X-Amz-Signature"]):
            return None
        payload = got.headers.get("X-Amz-Content-SHA256", sha256(got.body))
        if payload.startswith(SIGNED_CHUNKS):
            body = frame(signer, request, signature, split(DATA), payload.endswith("TRAILER"))
            return got.body == body and payload
        if payload == sha256(got.body):
            return "presigned" if is_presigned else "hashed"
        return "UNSIGNED" in payload and "unsigned"


def send_each_form():
    session = Session()
    pool = ProxyManager(os.environ["HTTPS_PROXY"], ca_certs=os.environ["AWS_CA_BUNDLE"])

    def client(service, **s3):
        config = Config(signature_version="s3v4" if s3 else "v4", s3=s3)
        url = f"https://{service}.amazonaws.com"
        return session.create_client(service, "eu-west-1", endpoint_url=url, config=config)

    where = {"Bucket": "a.bucket", "Key": "a b/../ü+%//c"}
    for signs in (True, False):
        # Since 1.36, botocore by default adds a checksum in a trailer, and then signs no payload.
        os.environ["AWS_REQUEST_CHECKSUM_CALCULATION"] = (
            "when_required" if signs else "when_supported")
        s3 = client("s3", payload_signing_enabled=signs)
        s3.put_object(**where, Body=DATA, Metadata={"note": "two  blanks"})
    s3.get_object(**where, VersionId="a+b/ =~", ResponseContentType="")
    client("dynamodb").delete_table(TableName="a-table")
    client("lambda").invoke(FunctionName="arn:aws:a b", Qualifier="$LATEST", Payload=DATA)
    print(pool.request("GET", s3.generate_presigned_url("get_object", where)).status)
    print(pool.request("PUT", s3.generate_presigned_url("put_object", where), body=DATA).status)

    for payload in (SIGNED_CHUNKS, SIGNED_CHUNKS + "-TRAILER"):
        signer = auth.SigV4Auth(session.get_credentials(), "s3", "eu-west-1")
        request = AWSRequest("PUT", "https://s3.amazonaws.com/a", {"X-Amz-Content-SHA256": payload})
        signer.add_auth(request)
        seed = request.headers["Authorization"][-64:]
        body = frame(signer, request, seed, split(DATA), payload.endswith("TRAILER"))
        print(pool.request("PUT", request.url, headers=dict(request.headers), body=body).status)

    dated = AWSRequest("GET", "https://sts.amazonaws.com/", {"Date": ""})
    auth.SigV4Auth(session.get_credentials(), "sts", "eu-west-1").add_auth(dated)
    print(pool.request("GET", dated.url, headers=dict(dated.headers)).status)


def presign(key, secret, url):
    request = AWSRequest("GET", url)
    auth.S3SigV4QueryAuth(Credentials(key, secret), "s3", "eu-west-1").add_auth(request)
    return request.url


if __name__ == "__main__":
    sys.exit(send_each_form())
