"""The boosting autoencoder of Hackenberg et al. 2025, on standardised cells × genes arrays."""
