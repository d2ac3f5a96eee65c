"""The networks in the papers' own form, with padding. They use the product's weights."""

import torch


def attention(network, embedded, counts):
    """`counts` is [patients, slices, longest bag], with 0 for padding."""
    layer = network.self_attention
    return (layer.w2(torch.tanh(layer.w1(embedded))) + counts.log()[..., None]).softmax(dim=2)


def savehr(network, features, counts):
    embedded = torch.nn.functional.embedding(features, network.self_attention.embedding)
    q = attention(network, embedded, counts).transpose(2, 3) @ embedded
    h, _ = network.gru(network.dropout(q.flatten(2)))
    alpha = network.slice_attention.score(h).softmax(dim=1)
    return network.output(network.dropout((alpha * h).sum(dim=1)))


def cnn(network, words):
    [channel] = network.channels
    matrix = channel.embedding(words).transpose(1, 2)
    pooled = [layer(matrix).relu().max(dim=2).values for layer in channel.convolutions]
    return network.output(network.dropout(torch.cat(pooled, dim=1)))
