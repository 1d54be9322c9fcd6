"""What the ward page and the review screen share: the rules of access, and replies."""
