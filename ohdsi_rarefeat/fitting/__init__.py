"""From a data set to fitted methods: splits, selections, models, checkpoints and saved models."""
