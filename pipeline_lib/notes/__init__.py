"""Notes studies: segmentation, word vectors and text classifiers."""
