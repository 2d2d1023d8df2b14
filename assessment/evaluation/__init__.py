"""Compares methods on any domain, as the paper's section 5 does, on people whom they did not train on."""
