"""From words, tables and curves to the patterns that are learned, and those held out."""
