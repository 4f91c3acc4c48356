layer = {
  'uses': ['audit', 'base', 'config', 'ipc', 'net', 'plan', 'policy', 'secret'],
  'libraries': [nghttp2],
  'sources': files(
    'approvals.c', 'credentials/aws-chunks.c', 'credentials/cache.c', 'credentials/credential.c',
    'credentials/escapes.c', 'credentials/frames.c', 'credentials/injection.c',
    'credentials/mask.c', 'credentials/outcome.c', 'credentials/redact.c',
    'credentials/request-secrets.c', 'credentials/sign-in.c', 'credentials/sign.c',
    'credentials/sigv4.c', 'credentials/substitute.c', 'dns/dns.c', 'dns/names.c', 'dns/resolver.c',
    'dry-run.c', 'entry.c', 'http/exchange.c', 'http/filter.c', 'http/http1-client.c',
    'http/http1-parse.c', 'http/http1-server.c', 'http/http1-write.c', 'http/http2-client.c',
    'http/http2-server.c', 'http/http2.c', 'http/message.c', 'http/request.c', 'http/session.c',
    'io/connection.c', 'io/poller.c', 'io/pump.c', 'io/splice.c', 'io/tls.c', 'peer.c', 'proxy.c',
    'record.c', 'sniff.c', 'socks.c', 'ssh/agent-filter.c', 'ssh/host-key.c', 'ssh/relay.c',
    'target.c', 'tunnel.c', 'uplink.c', 'upstream-proxy.c',
  ),
}
