"""Puts the results of many sites, designs and rounds into one database."""
