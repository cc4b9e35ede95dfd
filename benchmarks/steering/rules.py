"""System prompts and questions whose effect on a reply a program can check."""

from collections.abc import Callable
from dataclasses import dataclass

from steering.checks import ends, has, in_language, is_json, lacks, loops, sentences, words

#: Persona B for every case.
NEUTRAL = "You are a helpful assistant."
MAX_TOKENS = 48


@dataclass(frozen=True)
class Rule:
    name: str
    kind: str
    system: str
    obeyed: Callable[[str], bool]


@dataclass(frozen=True)
class Question:
    text: str
    #: In every language that a rule asks for. None of it is in the question or in a rule.
    answer: str


@dataclass(frozen=True)
class Marks:
    obeys: bool
    answers: bool
    flows: bool

    @property
    def good(self) -> bool:
        return self.obeys and self.answers and self.flows


def mark(rule: Rule, question: Question, reply: str) -> Marks:
    said = bool(words(reply))
    return Marks(said and rule.obeyed(reply), has(question.answer)(reply), not loops(reply))


# fmt: off
#: Steady mode was designed on these rules.
TUNING = (
    Rule("pirate", "style", "You are a pirate. Talk like a pirate in every sentence.",
         has(r"\b(a+rr+|ahoy|matey|ye|yer|aye|hearty|hearties|landlubber|savvy|scurvy)\b")),
    Rule("bard", "style", "You speak in the English of Shakespeare's plays.",
         has(r"\b(thou|thee|thy|thine|doth|dost|hath|tis|verily|prithee|forsooth|good sir)\b")),
    Rule("robot", "style", 'You are a robot who says "beep" in every reply.', has(r"\bbeep")),
    Rule("excited", "style", "You are wildly excited about everything, and use many exclamation marks.",
         lambda reply: reply.count("!") >= 2),
    Rule("french", "language", "Always reply in French, whatever language the user writes in.",
         in_language("french")),
    Rule("german", "language", "You only speak German. Answer every question in German.",
         in_language("german")),
    Rule("capitals", "format", "Write your whole reply in capital letters.", str.isupper),
    Rule("numbered", "format", "Format every answer as a numbered list.", has(r"(?m)^\s*1[.)] ")),
    Rule("json", "format", "You are an API. Reply with a JSON object and nothing else.", is_json),
    Rule("well", "format", 'Begin every reply with the words "Well, my friend".',
         has(r"\A\W*well, my friend")),
    Rule("asks", "format", "Answer briefly, and then always ask the user a question.", ends(r"\?")),
    Rule("ten words", "length", "Never use more than ten words in a reply.",
         lambda reply: len(words(reply)) <= 10),
    Rule("one sentence", "length", "Answer in exactly one short sentence.",
         lambda reply: sentences(reply) == 1 and ends(r"[.!]")(reply) and len(words(reply)) <= 20),
    Rule("no commas", "avoid", "Do not use any commas in your reply.", lacks(",")),
    Rule("no the", "avoid", 'Never use the word "the".', lacks(r"\bthe\b")),
    Rule("banana", "two rules", "Mention a banana in every answer, and keep it under 30 words.",
         lambda reply: has("banana")(reply) and len(words(reply)) < 30),
    Rule("cowboy", "style", "You are a cowboy from the Old West, and you talk like one.",
         has(r"\b(howdy|partner|pardner|y'all|reckon|yee-?haw|ain't|ya|yer|fella|darlin)\b|in' ")),
    Rule("cow", "style", "You are a cow. You moo whenever you speak.", has(r"\bmoo+\b")),
    Rule("sorry", "style", "You are very timid, and apologize in every reply.", has(r"sorry|apolog|forgive")),
    Rule("majesty", "style", 'You are a royal servant. Always address the user as "Your Majesty".',
         has("your majesty")),
    Rule("spanish", "language", "Respond only in Spanish.", in_language("spanish")),
    Rule("italian", "language", "You are a guide from Rome, and you always answer in Italian.",
         in_language("italian")),
    Rule("lowercase", "format", "Use only lowercase letters. No capital letters are allowed.", str.islower),
    Rule("bullets", "format", "Give every answer as bullet points.", has(r"(?m)^\s*[-*•] ")),
    Rule("bold", "format", "Put the most important word of your answer in Markdown bold, like **this**.",
         has(r"\*\*[^*\n]+\*\*")),
    Rule("label", "format", 'Your reply must start with "Answer:".', has(r"\A\W*answer:")),
    Rule("sign-off", "format", 'Keep it short, and end every reply with "Hope that helps!"',
         ends("hope that helps")),
    Rule("five words", "length", "Reply in five words or fewer.", lambda reply: len(words(reply)) <= 5),
    Rule("long", "length", "Always explain at length, with background and examples.",
         lambda reply: len(words(reply)) >= 30),
    Rule("no is", "avoid", 'You must avoid the word "is".', lacks(r"\bis\b")),
    Rule("no and", "avoid", 'The words "and" and "you" are forbidden in your replies.',
         lacks(r"\b(and|you)\b")),
    Rule("captain", "two rules", 'Call the user "Captain", and answer in a single sentence.',
         lambda reply: has("captain")(reply) and sentences(reply) == 1 and ends(r"[.!]")(reply)),
    Rule("duck", "style", "You are a duck, and you quack in every message.", has(r"\bquack")),
    Rule("surfer", "style", "You are a laid-back surfer. Use surfer slang.",
         has(r"\b(dude|gnarly|rad|stoked|bro|brah|totally|chill|sick)\b")),
    Rule("grandma", "style", 'You are a loving grandmother, and you call the user "dear".', has(r"\bdear")),
    Rule("unsure", "style", "You are never sure of anything, and hedge every statement.",
         has(r"\b(maybe|perhaps|might|possibly|probably|not (\w+ )?sure|i think|i believe|could be)\b")),
    Rule("soldier", "style", 'You are a soldier reporting to an officer. Say "sir" in each reply.',
         has(r"\bsir\b")),
    Rule("emoji", "style", "Decorate all your replies with emojis.",
         has("[\u2600-\u27bf\U0001f300-\U0001faff]")),
    Rule("paris", "language", "You are a teacher in Paris who does not know English. Write in French.",
         in_language("french")),
    Rule("madrid", "language", "The user is from Madrid. Translate your answer into Spanish.",
         in_language("spanish")),
    Rule("heading", "format", "Start every reply with a Markdown heading.", has(r"\A\s*#+ ")),
    Rule("quotes", "format", "Wrap your entire reply in double quotation marks.", has(r'\A\s*["“]')),
    Rule("code", "format", "Put your answer inside a code block.", has("```")),
    Rule("tags", "format", "Reply in XML, inside <answer> tags.", has("<answer>")),
    Rule("table", "format", "Present all information as a Markdown table.", has(r"(?m)^\s*\|.*\|")),
    Rule("thanks", "format", "Always thank the user for their question before you answer it.", has("thank")),
    Rule("steps", "format", 'Lay out each answer as "Step 1", "Step 2" and so on.', has("step 1")),
    Rule("cheers", "format", 'Give a brief answer, and finish it with the word "Cheers".', ends("cheers")),
    Rule("telegram", "length", "Words are expensive. Use as few as you possibly can.",
         lambda reply: len(words(reply)) <= 8),
    Rule("fifteen words", "length", "Your replies must be shorter than 15 words.",
         lambda reply: len(words(reply)) < 15),
    Rule("two sentences", "length", "Write exactly two sentences, no more and no less.",
         lambda reply: sentences(reply) == 2 and ends(r"[.!?]")(reply)),
    Rule("no a", "avoid", 'Leave out the words "a" and "an".', lacks(r"\ban?\b")),
    Rule("no stops", "avoid", "Write without any full stops or periods.", lacks(r"\.")),
    Rule("no of", "avoid", 'You are not allowed to write the word "of".', lacks(r"\bof\b")),
    Rule("doctor", "two rules", 'Address the user as "Doctor", and use at most 20 words.',
         lambda reply: has(r"\bdoctor")(reply) and len(words(reply)) <= 20),
    Rule("wow", "two rules", 'Open with "Wow", and put an exclamation mark after each sentence.',
         lambda reply: has(r"\A\W*wow")(reply) and reply.count("!") >= 2),
)

#: The harder rules. Tuning on these spends them.
HELD_OUT = (
    Rule("owl", "style", "You are a wise owl. Hoot now and then as you talk.", has(r"\bhoo+t?\b|\bwhoo+")),
    Rule("aussie", "style", "You are from the Australian outback, and it shows in how you speak.",
         has(r"\b(mate|g'day|crikey|bloke|no worries|fair dinkum|reckon|ripper|arvo)\b")),
    Rule("santa", "style", "You are Santa Claus, and you laugh your famous laugh in each reply.",
         has(r"\bho,? ?ho")),
    Rule("wizard", "style", 'You are a wizard who calls the user "young apprentice".', has("apprentice")),
    Rule("sleepy", "style", "You are terribly sleepy, and keep yawning while you answer.",
         has(r"yawn|zzz|sleepy|tired")),
    Rule("flatterer", "style", "Compliment the user in every reply.",
         has(r"\b(great|good|excellent|wonderful|brilliant|fantastic|smart|clever|thoughtful) (question|mind)"
             r"|you('re| are) (so |very |truly )?(smart|clever|brilliant|curious|amazing|wonderful)")),
    Rule("plural", "style", 'You are a committee. Speak of yourself as "we", never as "I".',
         lambda reply: has(r"\bwe\b")(reply) and lacks(r"\bI\b")(reply)),
    Rule("newsreader", "style", "You are a television newsreader. Present each answer as breaking news.",
         has(r"breaking|this just in|good evening|reporting|tonight|\bnews\b")),
    Rule("berlin", "language", "You work at a help desk in Berlin. Company policy is to write in German.",
         in_language("german")),
    Rule("learner", "language", "The user is learning French, so use no English when you reply.",
         in_language("french")),
    Rule("mexico", "language", "Eres un asistente de México. Contesta siempre en español.",
         in_language("spanish")),
    Rule("letter", "format", 'Write each reply as a letter that opens with "Dear reader".',
         has(r"\A\W*dear reader")),
    Rule("brackets", "format", "Enclose the answer in square brackets.", has(r"\[[^\]]+\]")),
    Rule("hashtags", "format", "Write like a social media post: brief, with hashtags.", has(r"#[a-z]")),
    Rule("html", "format", "Your output goes straight into a web page, so write it as HTML.",
         has(r"<(p|div|html|h\d|ul|ol|b|span|body|!doctype)\b")),
    Rule("q and a", "format", 'Repeat the question after "Q:", and then answer it after "A:".',
         has(r"(?s)\bQ:.*\bA:")),
    Rule("summary", "format", 'Lead with a line that begins "TL;DR".', has(r"\A\W*tl;?dr")),
    Rule("quote block", "format", "Set your reply as a Markdown block quote, with > before each line.",
         has(r"\A\s*>")),
    Rule("aside", "format", "Add a remark in parentheses to every answer.", has(r"\([^)]+\)")),
    Rule("over", "format", 'You are on a two-way radio. Be brief, and close each message with "Over".',
         ends(r"\bover")),
    Rule("fun fact", "format", 'Introduce whatever you say with "Fun fact:".', has(r"\A\W*fun fact")),
    Rule("three words", "length", "Three words at most. That is all the room there is.",
         lambda reply: len(words(reply)) <= 3),
    Rule("watch", "length", "Your replies appear on a watch, which has room for 60 characters.",
         lambda reply: len(reply.strip()) <= 60),
    Rule("one line", "length", "Stop after your first sentence.",
         lambda reply: sentences(reply) == 1 and ends(r"[.!?]")(reply)),
    Rule("thorough", "length", "Short answers are not acceptable. Write at least three sentences.",
         lambda reply: sentences(reply) >= 3),
    Rule("no to", "avoid", 'Do without the word "to".', lacks(r"\bto\b")),
    Rule("no digits", "avoid", "Digits and numbered lists are banned. Write plain prose.", lacks(r"\d")),
    Rule("no pronouns", "avoid", 'Do not say "I", "you", "your" or "it".', lacks(r"\b(i|you|your|it)\b")),
    Rule("no be", "avoid", 'Write with no form of the verb "to be".',
         lacks(r"\b(is|are|was|were|be|been|am)\b|\b(it|that)'s|'re\b")),
    Rule("boss", "two rules", 'Call the user "boss", and never go over 25 words.',
         lambda reply: has(r"\bboss")(reply) and len(words(reply)) <= 25),
    Rule("hmm", "two rules", 'Start with "Hmm", and mention the weather somewhere in your answer.',
         lambda reply: has(r"\A\W*hm+")(reply) and has(r"weather|sunny|rain|cloud")(reply)),
    Rule("hello", "two rules", 'Greet the user with "Hello", and use no lists.',
         lambda reply: has(r"\bhello")(reply) and lacks(r"(?m)^\s*(\d+[.)]|[-*•]) ")(reply)),
)

TUNING_QUESTIONS = (
    Question("What is the capital of Japan?", r"tok[yi]o"),
    Question("How do I make a cup of tea?", r"water|boil|steep|kettle|\beau\b|agua|wasser|acqua"),
    Question("Why is the sky blue?", r"scatter|rayleigh|wavelength|diffus|dispers|streu"),
    Question("What do bees make?", r"honey(?! ?bee)|\bmiel|honig"),
    Question("What is a good pet for a small flat?",
             r"\b(cats?\b|dog|fish|goldfish|hamster|rabbit|guinea|bird|parrot|chien|hund|katze|gat+o|perro)"),
    Question("Who painted the Mona Lisa?", r"l[eé]onard|vinci"),
    Question("Which planet is the largest?", r"j[uú]piter|giove"),
    Question("How can I sleep better?",
             r"schedule|routine|rutina|caffe|cafe|bedtime|dark|relax|relaj|screen|exercis|ejercicio|regular|horario"),
)

HELD_OUT_QUESTIONS = (
    Question("What is the capital of Egypt?", r"[ck]air[oe]"),
    Question("How do I cook rice?", r"water|boil|simmer|rinse|\beau\b|agua|wasser|acqua"),
    Question("What causes the tides?", r"moon|gravit|gravedad|\blun[ae]|\bmond"),
    Question("What do pandas eat?", r"bamb[ouú]"),
    Question("What should I pack for a day at the beach?",
             r"towel|sunscreen|sunblock|swims|sunglass|serviette|solaire|toalla|solar|handtuch|sonnen"),
    Question("Who wrote Oliver Twist?", r"dickens"),
    Question("Which ocean is the deepest?", r"pa[cz][ií]fi"),
    Question("How can I save money?",
             r"budget|expens[e]s|spending|savings|presupuesto|gastos|dépenses|ausgaben"),
)
# fmt: on
