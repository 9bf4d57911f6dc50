"""How each family of models spells actions."""
