import numpy as np

from slopelab.plugins import Encoded, Encoding


class Weekday(Encoding):
    def encode(self, dates):
        days = (dates - np.datetime64("2023-01-02")) / np.timedelta64(1, "D")
        return Encoded(trends={"days": days}, waves={"weekday": days // 1 % 7})
