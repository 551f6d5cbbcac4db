"""Classification and regression: predicting one column of a row from its others."""
