"""The SOAP optimizer and the learning-rate schedule."""
