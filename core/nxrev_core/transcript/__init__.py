"""An attempt's conversation, rebuilt from its logs and masked for showing."""
