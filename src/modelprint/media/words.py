"""Everyday words, from which secret prompts and texts are drawn."""

NOUNS = """anchor apple army autumn baker basket bell bird blanket boat bone book bottle bread bridge brother
butter cabin camera candle captain carpet castle cat chain chair chalk cheese child church circle city clock
cloud coal coast coffee copper corner cotton court cow crown desert desk diamond doctor dog door dream drum
dust eagle earth egg engine evening factory farmer feather fence field finger fire fish flag flower forest
fountain fox friend frog garden gate ghost glass glove gold grass guitar hammer harbor hat hill honey horse
hospital hotel hunter ice ink insect iron island jacket judge kettle key king kitchen knife ladder lake lamp
lawyer leaf leather lemon letter library lion machine map marble market meadow milk mirror money monkey moon
morning mother mountain mouse museum music needle nest night nurse ocean office oil onion orange oven owl
painter palace paper pencil pepper piano pilot planet pocket pond potato prison queen rabbit radio rain rice
ring river road rocket roof rope rose sailor salt sand school shadow sheep shell ship shoe silk silver singer
sister sky smoke snake snow soap soldier soup spider spoon spring star station steam stone storm street sugar
summer sun sword table teacher temple tent thunder ticket tiger tower train tree truck tunnel uncle valley
village voice wagon wall water wheel whistle wind window wine winter wolf wood wool""".split()
ADJECTIVES = """ancient bitter blue brave bright broken busy calm cheap clean cold crowded dark distant dry
empty famous foreign fresh gentle green heavy hidden honest huge hungry lonely loud modern narrow patient
poor proud quiet rare red rough round sharp shy slow small soft strange sweet tall tired warm wet wild wise
young""".split()
VERBS = """bought built carried chased cleaned counted covered described drew dropped followed forgot found
guarded heard hid joined lifted lost measured moved opened painted passed praised pulled reached repaired
saved sold studied touched visited washed watched weighed""".split()
