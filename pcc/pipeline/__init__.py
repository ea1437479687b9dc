"""The coding pipeline around the geometry codecs. `encoder` describes its stages."""
