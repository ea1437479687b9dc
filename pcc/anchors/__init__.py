"""External codecs behind the `pcc.coder.CloudCodec` interface. Their streams have no pcc container."""
