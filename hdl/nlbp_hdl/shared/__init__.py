"""What both engines are made of: registers, memories, multipliers, tables and δ circuits."""
