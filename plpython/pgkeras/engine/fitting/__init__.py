"""The one pipeline that fits a model of any task: survey, pack, measure, train and store."""
