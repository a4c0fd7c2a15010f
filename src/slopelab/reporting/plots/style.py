"""Style constants of the figures and the HTML report. The palette is colorblind-safe."""

# Color name -> (light theme, dark theme).
PALETTE = {
    "foreground": ("#1f2933", "#e6e9ee"),
    "muted": ("#616e7c", "#9aa5b1"),
    "grid": ("#e4e7eb", "#2c333d"),
    "train": ("#0072b2", "#5cb3ec"),
    "test": ("#d18f00", "#f0c050"),
    "fit": ("#c8500a", "#ff8f52"),
    "forecast": ("#00875f", "#3fcf9f"),
    "other": ("#b8588e", "#e79ac6"),
}
COLOR_CYCLE = ("train", "fit", "forecast", "other", "test", "muted")
BAND_OPACITY = 0.13
CONFIDENCE_BAND_OPACITY = 0.22  # narrower than a prediction band, and drawn over the data
MAX_PLOTTED_GROUPS = 12  # as small multiples
# Beyond these limits a linear axis would hide most of a cost curve, so it becomes logarithmic.
MAX_LINEAR_STEPS = 1000
MAX_LINEAR_COST_RATIO = 100
