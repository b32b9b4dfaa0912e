from pathlib import Path

from setuptools import find_packages, setup

# ParlAI has no entry points, so one-line packages go into its namespace, under the names it imports.
PLACED = {
    "kg_bart_agent.tasks": "tasks",
    "parlai.agents.kg_bart_agent": "parlai_names/agent",
    "parlai.zoo.kg_bart": "parlai_names/zoo",
    "parlai.tasks.kg_bart_chat": "parlai_names/chat",
    "parlai.tasks.kg_bart_dialogues": "parlai_names/dialogues",
    "parlai.tasks.kg_bart_questions": "parlai_names/questions",
    "parlai.tasks.kg_bart_pretraining": "parlai_names/pretraining",
}

setup(
    name="kg_bart_agent",
    version="0.1.0",
    description="BART for knowledge grounded conversations, as a ParlAI agent",
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    python_requires=">=3.11,<3.15",  # PyTorch 2.13 has no wheel for a newer one
    packages=[*find_packages(include=["kg_bart_agent*"]), *PLACED],
    package_dir={"kg_bart_agent": "kg_bart_agent", **PLACED},
    package_data={
        "kg_bart_agent": [
            "py.typed",
            "zoo/base/*",
            "documents/sample/*",
            "assistant/*.safetensors",
            "serve/page/*",
            "report/*.html",
        ],
        "kg_bart_agent.tasks": ["examples/*"],
    },
    entry_points={"console_scripts": ["kg-bart = kg_bart_agent.cli:main"]},
    install_requires=[
        "parlai==1.5.1",  # the newest whose own pins allow today's PyTorch, transformers and NumPy
        "setuptools<81",  # ParlAI imports pkg_resources
        "torch>=2.11,<2.14",  # the oldest and newest that the tests run on
        "transformers>=5",
        "safetensors>=0.8",
        "huggingface_hub>=1",
        "tokenizers",
        "numpy",
        "cachetools",
        "filelock>=3.13",
        "PyStemmer",
        "simsimd>=6",
        "sentencex>=1",
        "tqdm",
        "beautifulsoup4",
        "lxml",
        "firecrawl-anydoc>=0.2.5,<0.3",  # young: the Office reader mends what this version misreads
        "mistune>=3.4",
        "docutils",
        "PyYAML",
        "liteparse>=2.21,<3",
        "pillow",
        "fastapi",
        "pydantic>=2",
        "uvicorn",
        "anyio>=4.1",
        "platformdirs",
        "jinja2",
        "matplotlib>=3.7",
    ],
    extras_require={
        "test": [
            "pytest",
            "pytest-xdist",
            "hypothesis",
            "openai",
            "selenium",
            "openpyxl",
            "python-docx",
            "python-pptx",
            "reportlab",
        ],
        "ocr": ["rapidocr>=3.10,<4", "onnxruntime"],
        "lint": ["ruff", "mypy", "types-cachetools"],
        "benchmark": ["ctranslate2", "psutil"],
    },
)
