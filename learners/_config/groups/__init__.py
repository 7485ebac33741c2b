"""The fields of `Settings`, in groups by the part of the trainer that reads them."""
