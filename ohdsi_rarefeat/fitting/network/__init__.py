"""The score that a network learns: what each site contributes, how that is pooled, and a site's part in a round."""
