fit_shaped = None
