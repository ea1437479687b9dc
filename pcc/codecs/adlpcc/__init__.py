"""ADLPCC (Guarda, Rodrigues and Pereira, 2021)."""

from pcc.codecs.adlpcc.codec import Adlpcc

__all__ = ["Adlpcc"]
