"""The methods, and the parts that they are assembled from."""
