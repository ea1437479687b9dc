"""Benchmark suites of clouds, codecs and rate points: execution, reports and crosschecks."""
