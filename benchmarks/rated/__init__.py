"""People rated by people: how well the service foretells the marks of those whom it did not train on."""
