"""Do the intervals of `evaluate` hold the truth as often as they claim?"""
