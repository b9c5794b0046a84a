LINE = 0.17  # m, in y
