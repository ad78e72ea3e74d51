"""Commands that use a trained model: predict, evaluate, embed, similarity and export."""
