"""Checks that run inside ExLlamaV2's environment. test_exl2.py reports each `test_` function as a test."""
