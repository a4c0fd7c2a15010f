# Milliseconds since 1970.
name: timestamp
