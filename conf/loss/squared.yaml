# Half the squared residual: least squares.
name: squared
