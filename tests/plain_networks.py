"""The networks in the papers' own form, with padding. They use the product's weights."""

import torch


def attention(network, features, counts):
    """`features` and `counts` are [patients, slices, longest bag], with count 0 for padding."""
    layer = network.self_attention
    logits = layer.w2(torch.tanh(layer.w1(layer.embedding[features]))) + counts.log()[..., None]
    return logits.softmax(dim=2)


def savehr(network, features, counts):
    q = (
        attention(network, features, counts).transpose(2, 3)
        @ network.self_attention.embedding[features]
    )
    h, _ = network.gru(network.dropout(q.flatten(2)))
    alpha = network.slice_attention.score(h).softmax(dim=1)
    return network.output(network.dropout((alpha * h).sum(dim=1)))


def cnn(network, words):
    [channel] = network.channels
    matrix = channel.embedding(words).transpose(1, 2)
    pooled = [layer(matrix).relu().max(dim=2).values for layer in channel.convolutions]
    return network.output(network.dropout(torch.cat(pooled, dim=1)))
