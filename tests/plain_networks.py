"""The networks in the papers' own form, with padding. They use the product's weights."""

import torch


def savehr(network, features, counts):
    """`features` and `counts` are [patients, slices, longest bag], with count 0 for padding."""
    layer = network.self_attention
    e = layer.embedding[features]
    logits = layer.w2(torch.tanh(layer.w1(e))) + counts.log()[..., None]
    a = logits.softmax(dim=2).transpose(2, 3)
    h, _ = network.gru(network.dropout((a @ e).flatten(2)))
    alpha = network.slice_attention.score(h).softmax(dim=1)
    return network.output(network.dropout((alpha * h).sum(dim=1)))


def cnn(network, words):
    maps = network.convolution(network.embedding(words).transpose(1, 2)).relu()
    return network.output(network.dropout(maps.max(dim=2).values))
