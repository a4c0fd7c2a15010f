# Elapsed days, and harmonics of a cycle.
name: seasonal
origin: null  # as for elapsed
cycle: yearly  # yearly, weekly or daily
harmonics: 2
