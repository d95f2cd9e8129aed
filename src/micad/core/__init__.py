"""The numerical core that checks and detectors share: encoding, folds, sampling, kernels."""
