"""Why a model gave a patient their risk."""
