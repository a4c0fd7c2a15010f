"""The declaration, validation and serialisation of settings. Each step declares its own."""
