# No penalty.
name: none
