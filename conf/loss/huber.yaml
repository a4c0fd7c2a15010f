# Quadratic for small residuals and linear for large ones, which bounds the influence of outliers.
name: huber
