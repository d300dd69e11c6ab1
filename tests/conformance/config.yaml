# What connectconformance tests. It tries every combination of these.
features:
  versions: [HTTP_VERSION_1, HTTP_VERSION_2]
  protocols: [PROTOCOL_CONNECT, PROTOCOL_GRPC, PROTOCOL_GRPC_WEB]
  codecs: [CODEC_PROTO, CODEC_JSON]
  compressions: [COMPRESSION_IDENTITY, COMPRESSION_GZIP]
  # None of the methods in proto/ streams in both directions.
  streamTypes: [STREAM_TYPE_UNARY, STREAM_TYPE_CLIENT_STREAM, STREAM_TYPE_SERVER_STREAM]
  supportsH2c: true
  # The proxy in front of a sandbox ends TLS.
  supportsTls: false
  supportsConnectGet: false
  # The runner would choose the limit. Ours is fixed, and the API tests cover it.
  supportsMessageReceiveLimit: false
