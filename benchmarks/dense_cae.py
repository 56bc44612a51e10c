"""A plain dense concrete autoencoder at the settings of Ghasemi and Lee (2024): what `cae` is measured against."""

import numpy as np
import torch
from torch import nn


def train_dense_cae(X, n_features=100, epochs=1000, batch_size=64, seed=0):
    """The column that each unit ends on. Some may repeat."""
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)  # at low temperatures denormal numbers would slow this reference down
    data = torch.from_numpy(X.toarray())
    n_rows, n_columns = data.shape
    logits = nn.Parameter(nn.init.xavier_normal_(torch.empty(n_features, n_columns)))
    decoder = nn.Sequential(
        nn.Linear(n_features, 64), nn.LeakyReLU(0.2), nn.Linear(64, 64), nn.LeakyReLU(0.2), nn.Linear(64, n_columns)
    )
    optimiser = torch.optim.Adam([logits, *decoder.parameters()], lr=1e-3)
    for temperature in np.geomspace(20, 0.01, epochs):
        for rows in torch.randperm(n_rows).split(batch_size):
            batch = data[rows]
            gumbel = -torch.log(-torch.log(torch.rand_like(logits).clamp_min(1e-10)))
            mixture = torch.softmax((logits + gumbel) / temperature, dim=1)
            loss = nn.functional.binary_cross_entropy_with_logits(decoder(batch @ mixture.T), batch)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
    return logits.argmax(dim=1).numpy()
