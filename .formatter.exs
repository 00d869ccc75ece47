[
  inputs: [
    "{mix,.formatter}.exs",
    "{bench,examples,lib,mix,scripts,test}/**/*.{ex,exs}"
  ],
  locals_without_parens: [defn: 2, defnp: 2, while: 3, while: 4]
]
