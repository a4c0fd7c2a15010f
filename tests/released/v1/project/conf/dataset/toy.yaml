# Five points on the line y = -20 + 10x.
name: toy
